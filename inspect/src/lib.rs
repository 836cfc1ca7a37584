//! Answers for people: cluster files in, explanations and reports out.
