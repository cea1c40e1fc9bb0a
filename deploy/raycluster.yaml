# A head and up to eight GPU workers that start on demand, for KubeRay 1.6 or newer.
# Put your image in place of REGISTRY/ordbench:1. docs/guides/clusters.md has the commands.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ordbench
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token}  # KubeRay keeps the token in a secret that is named like the cluster.
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}  # It runs the driver, and no trial.
    template:
      spec:
        containers:
          - name: head
            image: &image REGISTRY/ordbench:1
            envFrom: &credentials  # For S3, unless a service account gives the pods their rights.
              - secretRef: {name: ordbench-s3, optional: true}
            resources:
              requests: &head {cpu: "2", memory: 8Gi}
              limits: *head
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: *image
              envFrom: *credentials
              resources:
                requests: &worker {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                limits: *worker
