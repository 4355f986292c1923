from jaxml.cli.main import main

main()
