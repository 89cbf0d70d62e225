model: # the arguments of scikit-learn's GradientBoostingClassifier
  n_estimators: 40 # more trees fit better, and predict more slowly
  learning_rate: 0.02
  max_depth: 2
  min_samples_leaf: 4
  subsample: 0.8
