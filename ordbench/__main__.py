from ordbench.cli import main

main()
