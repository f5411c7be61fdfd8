#include "cli/manifest/schema.h"

namespace rankwise::cli {
namespace {

constexpr const char* kCrd =
#include "crd.inc"
    ;

// No CRD describes these: the server knows them itself.
constexpr std::string_view kMetadata = R"(
type: object
properties:
  name: &text {type: string}
  generateName: *text
  namespace: *text
  labels: &texts {type: object, additionalProperties: *text}
  annotations: *texts
  finalizers: {type: array, items: *text}
  ownerReferences:
    type: array
    items:
      type: object
      required: [apiVersion, kind, name, uid]
      properties:
        {apiVersion: *text, kind: *text, name: *text, uid: *text,
         controller: {type: boolean}, blockOwnerDeletion: {type: boolean}}
  uid: *text
  resourceVersion: *text
  selfLink: *text
  generation: {type: integer}
  creationTimestamp: *text
  deletionTimestamp: *text
  deletionGracePeriodSeconds: {type: integer}
  managedFields: {type: array, items: {}}
)";

Json read_schema() {
  const Json crd = kube::yaml::read_documents(kCrd, "the CRD").at(0).value();
  Json schema = crd["spec"]["versions"].list().at(0)["schema"]["openAPIV3Schema"];
  Json fields = schema["properties"];
  fields.set("metadata", kube::yaml::read_documents(kMetadata, "metadata").at(0).value());
  schema.set("properties", std::move(fields));
  return schema;
}

}  // namespace

const Json& job_schema() {
  static const Json schema = read_schema();
  return schema;
}

}  // namespace rankwise::cli
