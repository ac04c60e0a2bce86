# Generated from the chart by deploy/manifests.sh.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ferrule
  labels:
    app.kubernetes.io/name: ferrule
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
  matchConditions:
    - name: is-ferrule
      expression: request.userInfo.username == "system:serviceaccount:kube-system:ferrule"
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - message: Ferrule's token may change only the pods of its own node
      reason: Forbidden
      expression: >-
        object.spec.?nodeName.orValue("") in
        request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
    - message: Ferrule's token may change only the annotation k8s.v1.cni.cncf.io/network-status
      reason: Forbidden
      expression: >-
        object.status == oldObject.status &&
        object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
        object.metadata.?generateName.orValue("") == oldObject.metadata.?generateName.orValue("") &&
        variables.after.all(key, key == "k8s.v1.cni.cncf.io/network-status" ||
          key in variables.before && variables.before[key] == variables.after[key]) &&
        variables.before.all(key, key == "k8s.v1.cni.cncf.io/network-status" || key in variables.after)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ferrule
  labels:
    app.kubernetes.io/name: ferrule
    app.kubernetes.io/part-of: ferrule
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: ferrule
  validationActions: [Deny]
