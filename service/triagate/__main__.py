from triagate.cli import main

main()
