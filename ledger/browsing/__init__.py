"""What a page shows, as data: a cluster at a glance, and one namespace or a thing in it over a period."""
