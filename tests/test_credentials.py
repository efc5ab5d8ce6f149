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
        "Đà Lạt → Київ, 東京 🌱",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert removed(text) == text


@given(st.text(max_size=40), st.text(max_size=40))
def test_a_known_key_goes_wherever_it_stands(before, after):
    assert TAIL not in removed(f"{before} ghp_{TAIL} {after}")
