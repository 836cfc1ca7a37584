# For EKS, AKS and GKE, whose node upgrades wait about 15, 30 and 60 minutes for a drain and then
# fail or delete the pod. A hold that ends first lets the upgrade go on with a clean shutdown.
guard:
  config:
    defaults:
      maxHold: 10m
