"""The metrics that can be asked for, and how they are called in print."""

TITLES = {
    "f1": "F1",
    "recall": "recall",
    "fpr": "FPR",
    "pass_rate": "pass rate",
    "flag_rate": "flag rate",
    "precision": "precision",
    "mcc": "MCC",
    "auprc": "AUPRC",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "g_mean": "G-mean",
    "fnr": "FNR",
    "recall_at_fpr": "recall@FPR",
}
