CREATE TABLE tickets (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    company text NOT NULL DEFAULT current_setting('app.company'),
    body text NOT NULL
);
ALTER TABLE tickets ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_company ON tickets USING (company = current_setting('app.company', true));
CREATE ROLE helpdesk LOGIN;
GRANT SELECT, INSERT, UPDATE, DELETE ON tickets TO helpdesk;
