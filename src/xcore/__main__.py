from xcore.cli import main

main()
