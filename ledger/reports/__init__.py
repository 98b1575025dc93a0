"""What the history says of a period: verdicts, peaks, chargeback, and the page that shows them."""
