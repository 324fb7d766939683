apiVersion: v2
name: stowd
description: An S3-compatible object store, as one server with volumes or as gateways over PostgreSQL and another store
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [s3, object-storage, gateway]
annotations:
  licenses: Apache-2.0
