"""Entries into charges: who held what, from when until when. Start at `fold.fold`. No database and no clock."""
