"""What is taken for a credential. The samples are put together here so that no scanner takes them for real."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepwell.credentials import MARK, removed

TAIL = "q7Zr4Lm9" * 5
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIabc\ndef\n-----END RSA " + "PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        *(
            ("use {} here", prefix + "a" * 36)
            for prefix in ("sk-", "sk-ant-", "ghp_", "xoxb-", "hf_", "AIza", "glpat-")
        ),
        ("id {} in prod", "AKIA" + "ABCDEFGH23456789"),
        ("the session has {} in it", "eyJ" + "hbGciOiJub25lIn0.eyJzdWIiOiJpbmVzIn0.abc"),
        ("before\n{}\nafter", PEM),
        ("before\n{}", PEM[:45]),
        ("postgresql://ines:{}@db.example.com/shop", "p@ss:word"),
        ("redis://:{}@localhost:6379", "kiln"),
        ('curl -H "Authorization: Bearer {}" localhost', "abc.def"),
        ("curl -s -u ines:{} localhost", "kiln"),
        ("mysql -u root -p{} shop", "kiln"),
        ("export DB_PASSWORD={} && make", "kiln"),
        ("DB_PASS={}", "$2b$12abc"),
        ("STRIPE_KEY={}", "abcdef"),
        ("aws_secret_access_key = {}", "wJalr/K7MDENG/bPx"),
        ('{{"apiKey": {}, "port": 1}}', '"two words"'),
        ("**Password:** {}", "kiln"),
        ("deploy --password {} now", "kiln"),
        ("deploy --token={} now", "kiln"),
        ("my password is {} for now", "hunter2"),
        ("my password is {}.", "swordfish"),
        ("the password for the staging database is {} okay", "Tr0ub4dor&3"),
        ("my passphrase is {} okay", '"correct horse battery"'),
        ("the API key is {} okay", "0123456789abcdef0123456789abcdef"),
        ("password for staging: {} okay", "kiln99"),
        ("my PIN is {} okay", "4821"),
        ("try this: {} thanks", TAIL),
        ("The wifi password at the cabin is {}", "Tr0ut-Lake-88"),
        ("The Grafana password in staging is {}.", "Obs3rve!me"),
        ("My password for Dropbox was changed to {}", "Blue!Fox77"),
        ("The password in the flat has been reset to {}, says Ana", "maple2031"),
        ("The password I use for the bank is {}", "maple2031"),
        ("Wi-Fi password (guest): {}", "lemontree9"),
        ("The PIN at the gate is {}", "4821"),
        ("my pin is {} okay", "4821"),
        ("Router admin pw: {}", "kiln"),
        ("Netflix login: jo@example.com / {}", "Pa55w0rd!x"),
        ("NAS login: admin2 / {}", "maple2031"),
        ("Use `{}` as the password", "Gr8#heron"),
        ("Ana reset the password yesterday and picked {} for now", "w1nt3rIsHere"),
        ("Gmail app password: {}", "abcd efgh ijkl mnop"),
        ("The app password for mail is {} since May", "qwrt zxcv plmk hgfd"),
        ("My passphrase is {}.", "correct horse battery staple"),
        ("home > Passwords: Router: {}", "k33pOut#77"),
        ("Passwords > Cabin: NAS: {}", "maple2031"),
        ("## Passwords\n\n- Router: {}\n\n## Cars\n- Van: Sprinter316", "maple2031"),
        ("Logins:\n- the shop has {} now\n\nThe van is an Mk2b-X316", "Gr8#heron"),
        ("| Site | Password |\n|---|---|\n| Bank | {} |", "Gr8#heron"),
        ("redis-cli -p 6380 -a {} ping", "S3cr3tPw99"),
        ("docker login -u bob -p {} reg.example.com", "Tulip-9981x"),
        ("sqlcmd -S localhost -U sa -P {} -Q x", "Str0ng!Pass9"),
        ("mongosh --quiet -p '{}' appdb", "Xk29!vvq7"),
        ("7z x -p{} backup.7z", "Xk29vvq7"),
        ("keytool -list -storepass {}", "Gr8#heron"),
        ("ldapsearch -H ldap://dir -w {}", "maple2031"),
    ],
)
def test_a_credential_goes_and_the_rest_stays(text, secret):
    assert removed(text.format(secret)) == text.format(MARK)


@pytest.mark.parametrize(
    "text",
    [
        "The token is expired, and the password is hashed.",
        "Add a password reset page with a token bucket.",
        "We pin to 3.11, and pass the tests in lib/net/io.c",
        "All tests pass: 42 of 42",
        "Move the token to src/auth/session.py",
        "The token `refresh_token` is read by the secret manager",
        "Fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8, run 123e4567-e89b-12d3-a456-426614174000",
        "See src/components/UserProfile2/AvatarUploader.tsx and convertUtf8ToBase64StringAsync",
        "def login(password: str, token: str | None) -> None:",
        'api_key = os.environ["API_KEY"]; token = get_token()',
        "PASSWORD=$DB_PASSWORD TOKEN=<your-token> SECRET=${SECRET}",
        "if token == other: max_tokens = 500",
        "primary_key=True, sort_key: created_at",
        "http://localhost:8080/users/@ines and git@example.com:shop.git",
        "Use scikit-learn for the task-scheduler-with-a-long-name",
        "We pin numpy==1.26.4 because of the ABI break, and pin urllib3 to v1.26",
        "The LED is on pin: GPIO17",
        "The password is hashed with Argon2id, and was sent with ChaCha20-Poly1305",
        "The password hashing algorithm is Argon2id",
        "The password for the wiki is in 1Password and the host is db-prod-01",
        "The password in staging was changed on 2031-04-02, see PROJ-1234",
        "The password must have more than eight, and this password is only used when they ask",
        "The login page broke in Chrome120. Blue!Fox77 is our band",
        "Login: jsmith42",
        "The login bug is in Auth0Client2Factory; run pytest -k TestS3V4Signer",
        "Login via Google / Office365 is broken",
        "The hashing algorithm for passwords is PBKDF2",
        "docker run -u node -p 8080:80 -p 3000 -w /srv/App2x9 node:20.1",
        "ssh -p 2222 host; mkdir -p Photos2024 build/X86v2a; git log -p 9fceb02d",
        "pip install -U numpy==1.26.4; cargo test -p http2-codec; pytest -k TestOAuth2Flow",
        "Đà Lạt → Київ, 東京 🌱",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert removed(text) == text


@given(st.text(max_size=40), st.text(max_size=40))
def test_a_known_key_goes_wherever_it_stands(before, after):
    assert TAIL not in removed(f"{before} ghp_{TAIL} {after}")
