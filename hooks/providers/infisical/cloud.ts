// Proof of the operator's own cloud identity. Each vendor's library is loaded when it is first needed. No manifest
// chooses these addresses, so they do not pass the guard.
import { readFile, stat } from 'node:fs/promises';
import * as z from 'zod';
import { Fault, parseJson } from '../../../api/fault.ts';
import { exchange } from '../../../platform/http/client.ts';
import { within } from '../../../platform/schedule.ts';

const CLOUD_MS = 10_000;
export const MOST_KEY_BYTES = 65_536;
const STS_BODY = 'Action=GetCallerIdentity&Version=2011-06-15';
const KeyFile = z.object({
  type: z.literal('service_account'),
  client_email: z.string(),
  private_key: z.string(),
  private_key_id: z.string().optional(),
});

/** A library's own error can quote a credential. */
async function proof<T>(what: string, fix: string, work: () => Promise<T | undefined>): Promise<T> {
  const result = await within(CLOUD_MS, work(), () => undefined).catch(() => undefined);
  if (result !== undefined) return result;
  throw new Fault('CloudIdentityFailed', `the operator cannot get ${what}; ${fix}`);
}

async function awsRegion(): Promise<string> {
  const { AWS_REGION, AWS_DEFAULT_REGION, AWS_PROFILE = 'default' } = process.env;
  const { loadSharedConfigFiles } = await import('@smithy/shared-ini-file-loader');
  const region =
    AWS_REGION || AWS_DEFAULT_REGION || (await loadSharedConfigFiles()).configFile[AWS_PROFILE]?.['region'];
  if (region) return region;
  const { MetadataService } = await import('@aws-sdk/ec2-metadata-service');
  return new MetadataService({ ec2MetadataV1Disabled: true }).request('latest/meta-data/placement/region', {});
}

/** A signed GetCallerIdentity request, which the server sends to AWS. */
export const awsProof = (): Promise<object> =>
  proof('an AWS identity and region', "give its Pod a role, and set AWS_REGION in the hooks' container", async () => {
    const [{ defaultProvider }, { SignatureV4 }, { Hash }, region] = await Promise.all([
      import('@aws-sdk/credential-provider-node'),
      import('@smithy/signature-v4'),
      import('@smithy/hash-node'),
      awsRegion(),
    ]);
    const hostname = `sts.${region}.amazonaws.com`;
    const sha256 = Hash.bind(undefined, 'sha256');
    const signer = new SignatureV4({
      service: 'sts',
      region,
      credentials: defaultProvider(),
      sha256,
      applyChecksum: false,
    });
    const request = {
      method: 'POST',
      protocol: 'https:',
      hostname,
      path: '/',
      headers: { host: hostname },
      body: STS_BODY,
    };
    const { host: _host, authorization, ...signed } = (await signer.sign(request)).headers;
    const headers = {
      ...signed,
      Authorization: authorization,
      Host: hostname,
      'Content-Type': 'application/x-www-form-urlencoded; charset=utf-8',
      'Content-Length': `${STS_BODY.length}`,
    };
    return {
      iamHttpRequestMethod: 'POST',
      iamRequestBody: btoa(STS_BODY),
      iamRequestHeaders: btoa(JSON.stringify(headers)),
    };
  });

/** Nothing is signed here, so it needs no library. */
export const azureToken = (resource: string): Promise<string> =>
  proof('an Azure token', 'give its node or Pod a managed identity', async () => {
    const host = process.env['AZURE_POD_IDENTITY_AUTHORITY_HOST'] || 'http://169.254.169.254';
    const query = new URLSearchParams({ 'api-version': '2018-02-01', resource });
    const { body } = await exchange(new URL(`/metadata/identity/oauth2/token?${query.toString()}`, host), {
      headers: { metadata: 'true' },
      signal: AbortSignal.timeout(CLOUD_MS),
    });
    return parseJson(z.object({ access_token: z.string() }), body, 'the token').access_token;
  });

export const gcpIdToken = (audience: string): Promise<string> =>
  proof('a GCP ID token', 'give its Pod a Google service account', async () => {
    const { Compute } = await import('google-auth-library');
    // The library puts this into a query as it is.
    return new Compute().fetchIdToken(encodeURIComponent(audience));
  });

export const gcpSignedJwt = (keyFile: string, audience: string): Promise<string> =>
  proof(
    'a JWT signed by GCP',
    "mount the key file in the hooks' container, and let its account sign JWTs",
    async () => {
      const file = await stat(keyFile);
      if (!file.isFile() || file.size > MOST_KEY_BYTES) return undefined;
      const key = parseJson(KeyFile, new TextDecoder().decode(await readFile(keyFile)), 'the key file');
      const { JWTAccess } = await import('google-auth-library');
      const access = new JWTAccess(key.client_email, key.private_key, key.private_key_id);
      const host = process.env['GOOGLE_IAM_CREDENTIALS_ENDPOINT'] || 'https://iamcredentials.googleapis.com';
      const path = `/v1/projects/-/serviceAccounts/${encodeURIComponent(key.client_email)}:signJwt`;
      const { body } = await exchange(new URL(path, host), {
        method: 'POST',
        headers: {
          ...Object.fromEntries(access.getRequestHeaders('https://iamcredentials.googleapis.com/')),
          'content-type': 'application/json',
        },
        body: JSON.stringify({ payload: JSON.stringify({ sub: key.client_email, aud: audience }) }),
        signal: AbortSignal.timeout(CLOUD_MS),
      });
      return parseJson(z.object({ signedJwt: z.string() }), body, 'the signature').signedJwt;
    },
  );
