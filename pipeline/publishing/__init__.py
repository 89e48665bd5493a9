"""What people see of the ledger: tables, the report and MLflow."""
