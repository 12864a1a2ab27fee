# An example. It reads the database that `xgen demo` makes, so after `make demo`, `xgen up` serves it from here.
name: patients
schedule: "0 3 1 * *"
tables:
  patients:
    # For a database server: {connection: warehouse, table: clinic.patients}
    source: {path: xgen-demo/clinic.sqlite, table: patients}
    columns: {patient_id: id}
    expectations: patients
    target: health
approval: {approvers: [privacy-officer, data-owner], required: 1, timeout: 7d}
publish: {to: published, formats: [parquet, csv]}
