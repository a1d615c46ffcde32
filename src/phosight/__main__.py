from phosight.cli import main

main()
