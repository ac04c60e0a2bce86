{{- $injector := .Values.injector | default dict }}
{{- if $injector.enabled }}
{{- $version := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "%s/MutatingAdmissionPolicy" .) }}{{ $version = . }}{{ end }}
{{- end }}
{{- if not $version }}
{{- fail "injector.enabled needs MutatingAdmissionPolicy. Kubernetes has it from 1.36. In 1.34 and 1.35, give kube-apiserver --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=admissionregistration.k8s.io/v1beta1=true. For `helm template`, add --api-versions admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}
{{- end }}
{{- $labels := include "ferrule.labels" (dict "root" . "name" "ferrule") }}
{{- $multusNamespace := .Values.multus.multusNamespace | default "kube-system" }}
{{- /* CEL cannot parse JSON. These match a string, and an object that is nested up to four deep. */}}
{{- $string := `"(?:[^"\\]|\\.)*"` }}
{{- $object := printf `\{(?:%s|[^"{}])*\}` $string }}
{{- range until 3 }}{{ $object = printf `\{(?:%s|[^"{}]|%s)*\}` $string $object }}{{ end -}}
# It runs once for each network that a new pod may name, with that network as `params`. Each run notes its network in an
# annotation and adds what is still missing, so the runs give the same result in any order and if they are repeated.
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: ferrule-injector
  labels: {{- $labels | nindent 4 }}
spec:
  # multus names the request that is missing.
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  paramKind: {apiVersion: k8s.cni.cncf.io/v1, kind: NetworkAttachmentDefinition}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: may-name-this-network
      expression: >-
        params.metadata.?annotations[?"k8s.v1.cni.cncf.io/resourceName"].orValue("").contains("/") &&
        !object.spec.?hostNetwork.orValue(false) &&
        ["k8s.v1.cni.cncf.io/networks", "v1.multus-cni.io/default-network"].exists(key,
          object.metadata.?annotations[?key].orValue("").contains(params.metadata.name))
  variables:
    - name: texts
      expression: >-
        ["k8s.v1.cni.cncf.io/networks", "v1.multus-cni.io/default-network"].map(key,
          string(object.metadata.annotations[?key].orValue("")))
    - name: isParsed
      expression: >-
        variables.texts.all(text, !text.matches(r'[\[{"]') ||
          !text.contains("\\u") && text.matches(r'^\s*\[?(?:\s*{{ $object }}\s*,?)*\s*\]?\s*$'))
    # Each annotation's networks, as namespace/name. Of an entry in JSON, only its own keys with a string are looked at.
    {{- range $index, $namespace := list "request.namespace" (quote $multusNamespace) }}
    - name: mentions{{ $index }}
      expression: >-
        (variables.texts[{{ $index }}].matches(r'[\[{"]') ?
          variables.texts[{{ $index }}].findAll(r'{{ $object }}').map(entry,
            entry.substring(1).findAll(r'{{ $string }}(?:\s*:\s*{{ $string }})?|{{ $object }}')).map(pairs,
            ["namespace", "name"].map(key,
              pairs.filter(pair, pair.matches('(?i)^"' + key + r'"\s*:')).last().orValue('"":""').split('"')[3].trim())) :
          variables.texts[{{ $index }}].split(",").map(item,
            ((item.contains("/") ? "" : "/") + item.split("@")[0]).split("/").map(part, part.trim()))
        ).map(parts, (parts[0] == "" ? {{ $namespace }} : parts[0]) + "/" + parts[1])
    {{- end }}
    - name: mentions
      expression: variables.mentions0 + variables.mentions1
    - name: network
      expression: params.metadata.namespace + "/" + params.metadata.name
    - name: resource
      expression: string(params.metadata.annotations["k8s.v1.cni.cncf.io/resourceName"]).trim()
    - name: applies
      expression: variables.isParsed && variables.network in variables.mentions
    # Each is namespace/name=resource.
    - name: notes
      expression: >-
        string(object.metadata.annotations[?"ferrule/network-resources"].orValue("")).split(",").filter(note,
          note.split("=")[0] != variables.network && note.split("=")[0] in variables.mentions) +
        [variables.network + "=" + variables.resource]
    # What each container has of the resource.
    - name: amounts
      expression: >-
        object.spec.containers.map(container,
          quantity(string(container.?resources.?limits[?variables.resource].orValue("0"))).asInteger())
    - name: missing
      expression: >-
        {{- /* A pod with claims has its VFs of a DRA pool from those. */}}
        {{- with include "ferrule.draClasses" . | fromJson }}
        object.spec.?resourceClaims.orValue([]).size() > 0 && variables.resource in {{ values . | sortAlpha | toJson }} ? 0 :
        {{- end }}
        variables.mentions.filter(network, network + "=" + variables.resource in variables.notes).size() -
        variables.amounts.sum() -
        object.spec.?initContainers.orValue([]).filter(container, container.?restartPolicy.orValue("") == "Always").map(container,
          quantity(string(container.?resources.?limits[?variables.resource].orValue("0"))).asInteger()).sum()
    # The first container that has some, or else the first of all.
    - name: chosen
      expression: "variables.amounts.transformList(index, amount, amount > 0, index).first().orValue(0)"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.applies ? [] :
          [JSONPatch{op: "add", path: "/metadata/annotations/ferrule~1network-resources", value: variables.notes.join(",")}] +
          ["limits", "requests"].filter(kind,
            variables.missing > 0 && !(kind in dyn(object.spec.containers[variables.chosen].resources))).map(kind,
            JSONPatch{op: "add", path: "/spec/containers/" + string(variables.chosen) + "/resources/" + kind, value: {}}) +
          ["limits", "requests"].filter(kind, variables.missing > 0).map(kind, JSONPatch{
            op: "add",
            path: "/spec/containers/" + string(variables.chosen) + "/resources/" + kind + "/" + jsonpatch.escapeKey(variables.resource),
            value: string(variables.amounts[variables.chosen] + variables.missing)
          })
    # DPDK programs read the pod's network-status there.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.applies || object.spec.?volumes.orValue([]).exists(volume, volume.name == "podnetinfo") ? [] :
          [JSONPatch{op: "add", path: "/spec/volumes", value: []}].filter(patch, !has(object.spec.volumes)) +
          [JSONPatch{op: "add", path: "/spec/volumes/-", value: {"name": dyn("podnetinfo"), "downwardAPI": dyn({"items":
            ["annotations", "labels"].map(field, {"path": dyn(field), "fieldRef": dyn({"fieldPath": "metadata." + field})})})}}] +
          object.spec.containers.transformList(index, container, !has(container.volumeMounts),
            JSONPatch{op: "add", path: "/spec/containers/" + string(index) + "/volumeMounts", value: []}) +
          object.spec.containers.transformList(index, container,
            !container.?volumeMounts.orValue([]).exists(mount, mount.mountPath == "/etc/podnetinfo"), JSONPatch{
              op: "add",
              path: "/spec/containers/" + string(index) + "/volumeMounts/-",
              value: {"name": dyn("podnetinfo"), "mountPath": dyn("/etc/podnetinfo"), "readOnly": dyn(true)}
            })
{{- $shared := append (dig "sharedNamespaces" (list "default") $injector) $multusNamespace }}
{{- range .Values.networks }}{{ $shared = append $shared (.namespace | default "default") }}{{ end }}
{{- /* A binding with no namespace takes the pod's own. */}}
{{- range prepend (uniq $shared) "" }}
---
apiVersion: {{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ list "ferrule-injector" . | compact | join "." | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  policyName: ferrule-injector
  paramRef:
    {{- with . }}
    namespace: {{ . | quote }}
    {{- end }}
    selector: {}
    parameterNotFoundAction: Allow
{{- end }}
{{- end }}
