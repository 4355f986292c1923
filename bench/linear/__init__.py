"""The linear learner beside PECOS, napkinXC and LinearSVC."""
