from raterseg.cli import main

main()
