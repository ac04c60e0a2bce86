# By kind. The fields are those of the Go plugin's CRDs, so that either plugin can use either set.
IPPool:
  description: The addresses of one range that are taken.
  type: object
  properties:
    spec:
      type: object
      required: [range, allocations]
      properties:
        range: {type: string, description: The range as a CIDR.}
        allocations:
          description: Who has each address, by its decimal offset in the range.
          type: object
          additionalProperties:
            type: object
            required: [id, podref]
            properties: {id: {type: string}, podref: {type: string}, ifname: {type: string}}
OverlappingRangeIPReservation:
  description: One address, which no other range may give out. Its name is the address.
  type: object
  required: [spec]
  properties:
    spec:
      type: object
      required: [podref]
      properties: {containerid: {type: string}, podref: {type: string}, ifname: {type: string}}
NodeSlicePool:
  description: Which node has which slice of a range.
  type: object
  properties:
    spec:
      type: object
      required: [range, sliceSize]
      properties: {range: {type: string}, sliceSize: {type: string}}
    status:
      type: object
      required: [allocations]
      properties:
        allocations:
          type: array
          items:
            type: object
            required: [nodeName, sliceRange]
            properties: {nodeName: {type: string}, sliceRange: {type: string}}
