---
# A cohort in eight shards:  kubectl apply -f kubernetes.yaml
# The claim must be ReadWriteMany, and hold the slides in slides/.
apiVersion: batch/v1
kind: Job
metadata:
  name: wsi
spec:
  completionMode: Indexed
  completions: 8  # as in --shard
  parallelism: 4
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      # A bad slide or a wrong call would only fail again.
      - action: FailIndex
        onExitCodes:
          operator: In
          values: [1, 2]
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
      containers:
        - name: wsi
          image: registry.example.org/wsi:0.1.0
          args:
            - run
            - /data/slides
            - --model=madensenet
            - --device=cuda
            - --shard=$(JOB_COMPLETION_INDEX)/8
            - --output=/data/wsi-out
          resources:
            limits:
              cpu: "16"
              memory: 32Gi
              nvidia.com/gpu: 1
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: cohort
