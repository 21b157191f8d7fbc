defaults: [mend]
