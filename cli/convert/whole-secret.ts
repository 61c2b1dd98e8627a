// SealedSecrets, and Secrets under SOPS. Each becomes one path that holds the whole Secret.
import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import * as z from 'zod';
import { codeOf, Fault, parse } from '../../api/fault.ts';
import type { SecretData } from '../../api/secret.ts';
import { forTarget, steeringOf, unlessEmpty } from '../carried.ts';
import { entriesOfManifest, MANIFEST_BYTES, manifestsIn, SecretManifest } from '../input/document.ts';
import { dataOf } from '../input/values.ts';
import { type Context, type Conversion, Marks, Metadata, parsed, pathFor, VARIABLE } from './conversion.ts';
import { type Doc, namespaceByKustomize } from './documents.ts';

const Clear = z.string().regex(/^(?!ENC\[)/, 'it is encrypted; have SOPS encrypt only data and stringData');
const shape = { type: Clear.nullish(), immutable: z.boolean().nullish() };
const SopsSecret = z.object({ metadata: Metadata.extend({ name: Clear }), ...shape });
const SealedSecret = z.object({
  metadata: Metadata,
  spec: z.object({ template: z.object({ metadata: Marks.nullish(), ...shape }).nullish() }),
});

function conversionOf(
  doc: Doc,
  context: Context,
  metadata: Metadata,
  secret: NonNullable<z.infer<typeof SealedSecret>['spec']['template']>,
): Conversion {
  const namespace = metadata.namespace ?? namespaceByKustomize(doc.file);
  const spec = {
    secretType: (secret.type !== 'Opaque' && secret.type) || undefined,
    hsmPath: pathFor(context, namespace, metadata.name),
    target: unlessEmpty({ immutable: secret.immutable || undefined, ...forTarget(secret.metadata ?? {}) }),
  };
  return { doc, metadata, namespace, spec };
}

export function fromSealedSecret(doc: Doc, what: string, context: Context): Conversion | undefined {
  const sealed = parsed(SealedSecret, doc, what, context.findings);
  return sealed && { ...conversionOf(doc, context, sealed.metadata, sealed.spec.template ?? {}), holds: 'sealed' };
}

export function fromSopsSecret(doc: Doc, what: string, context: Context): Conversion | undefined {
  const secret = parsed(SopsSecret, doc, what, context.findings);
  if (!secret) return undefined;
  const { name, namespace } = secret.metadata;
  return { ...conversionOf(doc, context, { name, namespace, ...steeringOf(secret.metadata) }, secret), holds: 'sops' };
}

/** The values pass through a pipe, and never reach the disk. */
export async function decryptWithSops({ doc: { file }, metadata }: Conversion): Promise<SecretData> {
  if (file.path === '-') throw new Fault('InvalidInput', 'sops needs a file, and not standard input');
  const { stdout } = await promisify(execFile)('sops', ['--decrypt', resolve(file.path)], {
    maxBuffer: MANIFEST_BYTES,
  }).catch((error: unknown) => {
    const cause =
      codeOf(error) === 'ENOENT'
        ? 'sops is not on the PATH'
        : `\`sops --decrypt ${file.path}\` fails; run it to see why`;
    throw new Fault('InvalidInput', cause);
  });
  const [secret, another] = manifestsIn(stdout, file.path).filter((manifest) => {
    const found = SopsSecret.safeParse(manifest).data?.metadata;
    return found?.name === metadata.name && found.namespace === metadata.namespace;
  });
  if (another) throw new Fault('InvalidInput', 'the file has this Secret twice');
  const entries = entriesOfManifest(parse(SecretManifest, secret, 'the Secret'));
  const [key] = entries.find(([, value]) => typeof value === 'string' && value.search(VARIABLE) >= 0) ?? [];
  if (key)
    throw new Fault(
      'InvalidInput',
      `"${key}" has a variable that Flux may fill in; use \`kubectl hsm import --from-secret\``,
    );
  return dataOf(entries);
}
