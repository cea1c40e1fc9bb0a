# A CPU head and autoscaling GPU workers on AWS. docs/guides/clusters.md has the roles and the Spot
# quota that it needs, and says what is untested. From the checkout, with your bucket as BUCKET:
#
#   ray up ray_cluster.yaml
#   ray attach ray_cluster.yaml -p 8265 -p 5000    # Tunnels to the dashboard and to MLflow.
#   ordbench submit sweep.yaml --store s3://BUCKET/store --mlflow http://127.0.0.1:5000
#   ray down ray_cluster.yaml
cluster_name: ordbench
auth_mode: token  # `ray up` copies ~/.ray/auth_token to every node, and makes one if there is none.
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # It runs the driver and MLflow, and no trial.
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: ordbench-head}
      # Ray's default image is too old for torch.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}  # Change these with the instance type.
    node_config:
      InstanceType: g5.xlarge
      InstanceMarketOptions: {MarketType: spot}  # A pre-empted trial goes on from its checkpoint.
      IamInstanceProfile: {Name: ordbench-worker}
      ImageId: *image
      BlockDeviceMappings: *disk

# Only what installing needs, so that no data set or secret in the checkout travels.
file_mounts:
  ~/checkout/ordbench: ./ordbench
  ~/checkout/pyproject.toml: ./pyproject.toml
  ~/checkout/README.md: ./README.md
  ~/checkout/LICENSE: ./LICENSE
rsync_exclude: ["**/__pycache__", "**/.env"]
cluster_synced_files: [~/versions.txt]

setup_commands:
  - /usr/bin/python3 -m pip install --user uv
  - test -d ~/venv || /usr/bin/python3 -m uv venv --python 3.11 ~/venv
  - grep -q venv/bin/activate ~/.bashrc || echo 'source ~/venv/bin/activate' >> ~/.bashrc
# These replace Ray's own, which install the boto3 that its autoscaler needs. One command installs
# both, so that boto3 and s3fs agree on botocore. A worker that starts later gets the same versions.
head_setup_commands:
  - >-
    /usr/bin/python3 -m uv pip install --python ~/venv --reinstall-package ordbench
    "$HOME/checkout[transformers]" boto3
  - /usr/bin/python3 -m uv pip freeze --python ~/venv | grep -v '^ordbench' > ~/versions.txt
worker_setup_commands:
  - command -v gcc || sudo apt-get install --yes gcc  # torch compiles some kernels on first use.
  - >-
    /usr/bin/python3 -m uv pip install --python ~/venv --constraint ~/versions.txt
    "$HOME/checkout[transformers]"

# Neither server listens beyond the head: MLflow has no login, and the token travels in clear text.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)"; RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
  - >-
    mkdir -p ~/mlflow && cd ~/mlflow && MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI=
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false setsid --fork flock --nonblock lock
    mlflow server --host 127.0.0.1 --port 5000 --workers 1 >> log 2>&1 < /dev/null
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)"; RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
    ray start --address="$RAY_HEAD_IP:6379"
