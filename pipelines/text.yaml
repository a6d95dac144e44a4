description: Any labelled texts, such as support tickets. It takes a table with a column of texts and one of labels.
estimator: TextClassifier
