from mithridate.cli.main import main

main()
