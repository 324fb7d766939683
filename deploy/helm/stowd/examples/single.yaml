# One server with one volume, a bucket, and a user who can reach only that bucket.
# The Secrets stowd-root and stowd-app each have the keys accessKey and secretKey.
root:
  existingSecret: stowd-root

single:
  data:
    size: 100Gi

buckets:
  media: {versioning: true}

policies:
  media-only:
    Version: "2012-10-17"
    Statement:
      - Effect: Allow
        Action: s3:*
        Resource: ["arn:aws:s3:::media", "arn:aws:s3:::media/*"]

users:
  app:
    existingSecret: stowd-app
    policies: [media-only]
