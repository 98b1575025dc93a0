"""What a namespace wanted, beyond what it got.

- `wants`: one thing that was wanted for a time, and the most that was wanted at once.
- `workloads`: what blocked workloads lacked; `requests`: what was refused to anybody else.
- `growth`: what specs, autoscalers and rollouts may yet ask for.
- `needs`: all of that for one namespace.
"""
