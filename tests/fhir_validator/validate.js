// Reads a JSON list of FHIR R4 resources, and writes the list of each one's errors.
import { json } from "node:stream/consumers";
import { getDataType, indexStructureDefinitionBundle, validateResource } from "@medplum/core";
import { readJson } from "@medplum/definitions";

for (const kind of ["types", "resources"]) {
  indexStructureDefinitionBundle(readJson(`fhir/r4/profiles-${kind}.json`));
}
const terminology = readJson("fhir/r4/valuesets.json").entry.map((entry) => entry.resource);
const byUrl = (url) => terminology.find((resource) => resource.url === url.split("|")[0]);
const flatten = (concepts = []) => concepts.flatMap((each) => [each.code, ...flatten(each.concept)]);
const codesOf = (url) =>
  byUrl(url).compose.include.flatMap((part) => flatten(part.concept ?? byUrl(part.system).concept));

function structureErrors(resource) {
  try {
    validateResource(resource);
    return [];
  } catch (error) {
    return error.outcome.issue.map((issue) => `${issue.expression}: ${issue.details.text}`);
  }
}

// Medplum's library leaves required bindings to its caller. These are the specification's own.
function bindingErrors(resource) {
  return Object.entries(getDataType(resource.resourceType).elements)
    .filter(([name, { binding }]) => binding?.strength === "required" && name in resource)
    .filter(([name, { binding }]) => !codesOf(binding.valueSet).includes(resource[name]))
    .map(([name, { path, binding }]) => `${path}: ${resource[name]} is not in ${binding.valueSet}`);
}

const errorsOf = (resource) => [
  ...structureErrors(resource),
  ...[resource, ...(resource.contained ?? [])].flatMap(bindingErrors),
];
console.log(JSON.stringify((await json(process.stdin)).map(errorsOf)));
