# Always applied, over any --profile, so cores and resources stay out of it.
rerun-triggers: [mtime] # a run's key, which is in its path, covers everything else
nolock: true # fedstudy takes a lock that a kill releases
rerun-incomplete: true
keep-going: true
scheduler: greedy
