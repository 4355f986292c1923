from bench.aemlsvm.command import main

main()
