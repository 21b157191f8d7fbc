# SFA's authors retrained TopNet without stating how, so this is the recipe of SFA.
defaults: [sfa_rfa]
