"""Judging the quotas that span namespaces, from the charges that the fold has left in each member.

A controller reports each share a little late, and a write says nothing of which request it is for. So these compare
the two counts over time, and look for a cause only once a difference has lasted.
"""
