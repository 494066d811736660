# Why a feature may be over three times its floor. A row that is, and is not listed here, fails the table.
JSON:
  features: ["info dataset, first time", info item]
  text: >-
    It parses records of 1 MB for each 1,200 views, which is slower than reading them. A dataset's listing is then
    remembered, and `capture`, `import` and `remove` keep it up to date.
