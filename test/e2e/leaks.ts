import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { KINDS } from '../../api/kinds/crd.ts';
import { CRDS, DEPLOYMENTS, EVENTS, PODS, SECRETS } from '../../api/kube/resource.ts';
import { DEV_PIN } from '../../dev/softhsm.ts';
import { eventually } from '../suite.ts';
import { MARKER } from './cluster.ts';

/** Searches everything that a stack has put out for the marker and the PIN, and its logs for what should never happen. */
export async function assertNothingLeaked(stack) {
  const places = new Map();
  for (const file of readdirSync(join(stack.dir, 'log')))
    places.set(file, readFileSync(join(stack.dir, 'log', file), 'latin1'));
  // An earlier release, or an install without its optional parts, has fewer kinds.
  const installed = new Set((await stack.list(CRDS)).map(({ spec }) => spec.names.kind));
  const kinds = KINDS.map(({ resource }) => resource).filter(({ kind }) => installed.has(kind));
  assert.ok(kinds.length > 0);
  for (const resource of [...kinds, DEPLOYMENTS, EVENTS, PODS])
    places.set(resource.plural, JSON.stringify(await stack.list(resource)));
  const ours = (await stack.list(SECRETS)).filter(
    ({ metadata }) => !metadata.annotations?.['kubectl.kubernetes.io/last-applied-configuration'],
  );
  places.set("Secrets' metadata", JSON.stringify(ours.map(({ metadata }) => metadata)));
  places.set('metrics', await eventually(() => stack.metrics()));
  for (const { metadata, status } of await stack.list(PODS))
    if (status.podIP && metadata.labels?.['app.kubernetes.io/component'] === 'discovery')
      places.set(`metrics at ${status.podIP}`, await eventually(() => stack.metrics(`${status.podIP}:9091`)));
  for (const name of stack.processes.names()) {
    const pid = stack.processes.pidOf(name);
    const children = pid ? readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean) : [];
    for (const each of pid ? [pid, ...children] : [])
      places.set(`the command line of ${name} (${each})`, readFileSync(`/proc/${each}/cmdline`, 'latin1'));
  }
  // Base64 has three forms of a text, by where in a value it starts.
  const forms = [MARKER, DEV_PIN].flatMap((text) => [
    text,
    ...[0, 1, 2].map((skip) => btoa(text.slice(skip)).slice(0, -4)),
  ]);
  const leaks = [...places].filter(([, content]) => forms.some((form) => content.includes(form)));
  assert.equal(
    leaks.map(([place]) => place),
    [],
  );
  // An API server that has just started refuses everyone until it has read the roles.
  const refusals = stack.killed.has('kube-apiserver') ? '' : places.get('engine.log') + places.get('hooks.log');
  assert.not.match(refusals, / is forbidden: User /, 'the shipped RBAC lacks a right');
  for (const [place, content] of places) assert.not.match(content, '"frames":', `${place} has an unexpected error`);
}
