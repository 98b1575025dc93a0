"""The second stage of recording: the quotas that span namespaces, judged from what the first has stored for each."""
