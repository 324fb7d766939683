apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "stowd.metadata" . | nindent 2 }}
automountServiceAccountToken: false
