from minimarket.cli import main

main()
