from ledger.cli.main import main

main(prog_name="ledger")
