from mixinfer.cli import main

main()
