// What each document becomes. Whatever is left as it is, is named.
import * as z from 'zod';
import { CLUSTER_HSM_SECRETS, HSM_SECRETS } from '../../api/kube/resource.ts';
import { unlessEmpty } from '../carried.ts';
import { replacementOf } from './comments.ts';
import { type Context, type Conversion, flawOf } from './conversion.ts';
import type { Doc, Edit } from './documents.ts';
import { fromClusterExternalSecret, fromExternalSecret, type Origins } from './external-secret.ts';
import { pairUp } from './push-secret.ts';
import { reloaderEdits } from './reloader.ts';
import { fromSealedSecret, fromSopsSecret } from './whole-secret.ts';

const Head = z
  .object({
    apiVersion: z.string().catch(''),
    kind: z.string().catch(''),
    metadata: z.object({ name: z.string() }).catch({ name: '' }),
    sops: z.unknown().optional(),
  })
  .catch({ apiVersion: '', kind: '', metadata: { name: '' } });

const CONVERTERS = new Map<string, typeof fromExternalSecret>([
  ['external-secrets.io ExternalSecret', fromExternalSecret],
  ['external-secrets.io ClusterExternalSecret', fromClusterExternalSecret],
  ['bitnami.com SealedSecret', fromSealedSecret],
]);

export interface Plan {
  conversions: Conversion[];
  /** For each document that changes. One that goes has an edit with no text. */
  edits: Map<Doc, Edit[]>;
}

function manifestOf(
  { metadata: { name, namespace, labels, annotations }, spec }: Conversion,
  { deviceRef }: Context,
): object {
  const { apiVersion, kind } = spec.namespaceSelector ? CLUSTER_HSM_SECRETS : HSM_SECRETS;
  const kept = Object.entries(annotations ?? {}).filter(
    ([key]) => !/last-applied|^(external-secrets\.io|sealedsecrets\.bitnami\.com)\//.test(key),
  );
  const metadata = { name, namespace, labels: labels ?? undefined, annotations: unlessEmpty(Object.fromEntries(kept)) };
  return { apiVersion, kind, metadata, spec: { ...spec, deviceRef } };
}

/** Such as a health check, a patch or a chart's values. */
function nameMentions(doc: Doc, { findings }: Context): void {
  const [start, end] = doc.node.range;
  const mention = /^[^#\n]*\bkind"?: *["']?((Cluster)?ExternalSecret|SealedSecret|PushSecret)\b/gm;
  for (const { 1: kind, index } of doc.file.text.slice(start, end).matchAll(mention))
    findings.problem(doc, start + index, `this names the kind ${kind} inside another object; change it by hand`);
}

export function planFor(docs: Doc[], context: Context): Plan {
  const { findings } = context;
  const [origins, edits]: [Origins, Plan['edits']] = [new Map(), new Map()];
  const conversions: Conversion[] = [];
  const pushes: [Doc, string][] = [];
  for (const doc of docs) {
    const { apiVersion, kind, metadata, sops } = Head.parse(doc.value);
    const [group = '', what] = [apiVersion.split('/')[0], `${kind} ${metadata.name}`];
    const converter = sops && kind === 'Secret' ? fromSopsSecret : CONVERTERS.get(`${group} ${kind}`);
    if (converter) {
      const before = findings.problems.length;
      const conversion = converter(doc, what, context, origins);
      const flaw = conversion && findings.problems.length === before && flawOf(conversion.spec);
      if (flaw) findings.problem(doc, [], `${what} is not converted: ${flaw}`);
      if (conversion && findings.problems.length === before) conversions.push(conversion);
    } else if (doc.file.text.slice(doc.node.range[0], doc.node.range[1]).includes('ENC[AES256_GCM,')) {
      findings.problem(
        doc,
        [],
        'this is under SOPS, and is not a Secret; pipe `sops --decrypt` into `kubectl hsm import`',
      );
    } else if (group === 'external-secrets.io' && kind.endsWith('PushSecret')) pushes.push([doc, what]);
    else if (group.endsWith('external-secrets.io'))
      findings.note(doc, [], `${what} is left as it is; delete it with External Secrets`);
    else if (kind !== 'CustomResourceDefinition') {
      nameMentions(doc, context);
      const own = reloaderEdits(doc, kind, findings);
      if (own.length > 0) edits.set(doc, own);
    }
  }
  for (const [doc, what] of pushes)
    if (pairUp(doc, what, context, conversions)) edits.set(doc, [{ range: doc.node.range, text: '' }]);
  for (const conversion of conversions)
    edits.set(conversion.doc, [replacementOf(conversion.doc, manifestOf(conversion, context))]);
  return { conversions, edits };
}
