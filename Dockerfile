# Any Debian image with Node.js 20.19 or later, for amd64 or arm64.
ARG BASE=node:24-trixie-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++ make python3
WORKDIR /opt/hsm-secrets
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund && npm rebuild pkcs11js && node -e 'require("pkcs11js")'
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts && chmod +x dist/cli/*.js

FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends libccid opensc pcscd \
  && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/hsm-secrets
COPY --from=build /opt/hsm-secrets/node_modules node_modules
COPY --from=build /opt/hsm-secrets/dist dist
COPY package.json LICENSE ./
COPY metacontroller metacontroller
COPY hooks/web/page hooks/web/page
RUN ln -s "$PWD/dist/cli/hsm-secrets.js" /usr/local/bin/hsm-secrets \
  && ln -s "$PWD/dist/cli/kubectl-hsm.js" /usr/local/bin/kubectl-hsm \
  && hsm-secrets libccid --add
ENV NODE_ENV=production
USER 65532:65532
ENTRYPOINT ["hsm-secrets"]
