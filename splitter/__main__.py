from splitter.cli.main import main

main()
