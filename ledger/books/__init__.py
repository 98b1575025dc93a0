"""The one read model. Everything in it is given a `ClusterBooks`, and reads through that one's open transaction.

- `moment`: a namespace at a moment, with its holdings in total and by owner; `shared`: a whole cluster at one.
- `history`: a namespace over a period; `recent`: the day that led up to a moment.
- `latest`: the newest state, kept in memory for the webhook.
- `usage`, `findings`, `log`, `statistics`: the rows that users are shown.
"""
