"""The work behind the commands for tables. `cmarkov.cli.table_commands` holds their options."""
