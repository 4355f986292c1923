from bench.svm.command import main

main()
