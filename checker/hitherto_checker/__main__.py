from hitherto_checker.cli import main

main()
