"""A short soak. `scripts/soak` runs long ones."""

from tests.soak.run import soak


def test_three_ledgers_agree_with_the_controller_under_everyday_commands(tmp_path):
    outcome = soak(tmp_path, seed=2, rests=2, managed=True)
    assert outcome.faults == []
    assert outcome.right > 10 * outcome.incomplete.total()
    succeeded = [command.split()[0] for command, succeeded in outcome.commands if succeeded]
    assert {"apply", "delete", "helm"} <= set(succeeded)
