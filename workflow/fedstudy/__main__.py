from fedstudy.cli import main

main()
