# An example for `params_file:=`. `cr-ros launch eqa_sim -s` lists every parameter.
/**/conformal:
  ros__parameters:
    coverage: 0.8
    audit_share: 0.2
/**/simulator:
  ros__parameters:
    speed_mps: 2.0
